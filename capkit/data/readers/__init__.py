"""What reads label tables, folders, picture files and the published data sets."""
