"""Random writes and random faults under steady traffic, on a lab with two controllers. Run: ./run chaos"""
