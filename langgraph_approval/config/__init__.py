"""Rule files and conditions."""
