"""The distributions of a subject's trials and events, and draws from them."""
