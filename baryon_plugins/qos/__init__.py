"""Quality of service: rate limits and DSCP marks."""
