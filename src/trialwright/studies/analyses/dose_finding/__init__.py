"""Dose finding by MCP-Mod."""
