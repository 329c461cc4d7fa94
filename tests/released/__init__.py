"""What releases have promised."""
