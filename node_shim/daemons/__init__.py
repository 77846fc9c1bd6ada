"""A module for each daemon that a controller may ask for, under its name. Each lists its `SERVICES`."""
