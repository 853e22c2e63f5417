"""An ordinary script that knows nothing of hpod: logistic regression on the digits."""

import argparse

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--optimizer.lr", dest="lr", type=float, default=0.01)
parser.add_argument("--optimizer.decay", dest="decay", type=float, default=1e-4)
parser.add_argument("--average", action="store_true")
args = parser.parse_args()
print(args)

pixels, labels = load_digits(return_X_y=True)
x_train, x_val, y_train, y_val = train_test_split(pixels / 16, labels, random_state=0)
model = SGDClassifier(
    "log_loss", learning_rate="constant", eta0=args.lr, alpha=args.decay, average=args.average, random_state=0
)
for epoch in range(1, args.epochs + 1):
    model.partial_fit(x_train, y_train, classes=range(10))
    loss = log_loss(y_val, model.predict_proba(x_val))
    print(f"epoch {epoch}: val_loss={loss:.4f} val_accuracy={model.score(x_val, y_val):.3f}")
