"""The config `digits_cnn` as a PyTorch script. It saves its weights, and prints its score."""

import json

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

digits = load_digits()
parts = train_test_split(digits.images / 16, digits.target, test_size=0.2, random_state=9, stratify=digits.target)
images, test_images = (torch.tensor(part).float()[:, None] for part in parts[:2])
labels, test_labels = map(torch.tensor, parts[2:])
stages = [
    (nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2))
    for inputs, width in [(1, 32), (32, 64)]
]
model = nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(256, 10)).to(memory_format=torch.channels_last)
optimizer = torch.optim.Adam(model.parameters(), 0.003, fused=True)
for batch in torch.cat([torch.randperm(len(images)) for _ in range(30)]).split(64):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
    optimizer.step()
torch.save(model.state_dict(), "digits.pt")
print(json.dumps({"test": {"top1": (model.eval()(test_images).argmax(1) == test_labels).float().mean().item()}}))
