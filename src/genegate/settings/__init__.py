"""Every setting, declared once: flags, help, checks and `config.toml` all come from here."""
