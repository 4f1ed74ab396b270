"""`train` and `Run`: the kit's loop with settings, a device and a folder around it."""
