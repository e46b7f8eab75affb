"""Trains a small PyTorch network on the CPU, to imitate a random one."""

import argparse
import json

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.003)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

# In single precision, the number of threads could change the accuracy.
torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
inputs = torch.randn(5000, 64)
labels = (inputs @ torch.randn(64, 32)).tanh().matmul(torch.randn(32, 10)).argmax(1)
(x, x_test), (y, y_test) = inputs.split(4000), labels.split(4000)

torch.manual_seed(args.seed)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
for epoch in range(args.epochs):
    for batch in torch.randperm(len(x)).split(128):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x[batch]), y[batch])
        loss.backward()
        optimizer.step()
    acc = (model(x_test).argmax(1) == y_test).double().mean().item()
    print(f"epoch {epoch} loss {loss.item():.4f} acc {acc:.4f}")

torch.save(model.state_dict(), "model.pt")
print(json.dumps({"acc": round(acc, 4)}))
