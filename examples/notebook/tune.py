"""scikit-learn from a notebook or script: `python tune.py [TRIALS]`, or paste the cells."""

# %%
import sys

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import hpod

pixels, labels = load_digits(return_X_y=True)


# %% The function travels to the workers with the data that it captures.
def accuracy(config):
    forest = RandomForestClassifier(n_estimators=20, random_state=0, **config)
    return cross_val_score(forest, pixels, labels, cv=3).mean()


# %%
results = hpod.run(
    accuracy,
    space={"max_depth": "uniform(2, 16, discrete=True)", "max_features": "loguniform(0.02, 0.5)"},
    maximize="accuracy",
    trials=int(sys.argv[-1]) if sys.argv[-1].isdecimal() else 20,
)
print(f"best of {len(results.trials)}: {results.best.score:.3f} with {results.best.config}")
