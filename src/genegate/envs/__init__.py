"""Environments: naming, building and probing them, and stepping many as one."""
