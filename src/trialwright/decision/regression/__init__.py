"""The regression of net benefit on inputs, by which partial and sample information are valued."""
