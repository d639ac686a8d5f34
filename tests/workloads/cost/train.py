"""Trains a small transformer for so many seconds."""
import sys
import time

import torch

layer = torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
model = torch.nn.Sequential(torch.nn.Embedding(1000, 128), torch.nn.TransformerEncoder(layer, 3), torch.nn.Linear(128, 1000))
optimizer = torch.optim.AdamW(model.parameters())
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    words = torch.randint(1000, (8, 32))
    loss = torch.nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
