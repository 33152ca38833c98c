"""Kerberos tickets, X.509 proxies and bearer tokens, behind one protocol."""
