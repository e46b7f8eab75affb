"""Trains a small network on scikit-learn's digits. It knows nothing of Jobyard."""

import argparse
import json

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.003)
parser.add_argument("--alpha", type=float, default=1e-4)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = MLPClassifier(
    64, learning_rate_init=args.lr, alpha=args.alpha, batch_size=64, random_state=args.seed
)
for epoch in range(args.epochs):
    model.partial_fit(x, y, classes=range(10))
    acc = model.score(x_test, y_test)
    print(f"epoch {epoch} loss {model.loss_:.4f} acc {acc:.4f}")

joblib.dump(model, "model.joblib")
print(json.dumps({"acc": round(acc, 4)}))
