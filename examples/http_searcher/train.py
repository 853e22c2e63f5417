def train(config):
    return (config["x"] - 1) ** 2 + (config["y"] + 0.5) ** 2
