"""`HpodSearchCV`, which takes the place of scikit-learn's `RandomizedSearchCV`."""

from hpod.integrations.sklearn.search_cv import HpodSearchCV

__all__ = ["HpodSearchCV"]
