"""A Hydra application that knows nothing of hpod: a support vector machine on the digits."""

import hydra
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    print(cfg)
    pixels, labels = load_digits(return_X_y=True)
    scores = cross_val_score(SVC(**cfg.model), pixels / 16, labels, cv=cfg.folds)
    print(f"accuracy: {scores.mean():.4f}")


if __name__ == "__main__":
    main()
