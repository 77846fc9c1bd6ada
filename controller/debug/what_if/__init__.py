"""What a change would do to traffic, found by tracing on two forks of the planner."""
