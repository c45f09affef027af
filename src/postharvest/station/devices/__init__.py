"""Controllers, cameras, the siren and the webhook."""
