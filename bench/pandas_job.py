# mypy: ignore-errors
"""An everyday pandas job. Each step keeps its result, so every line holds memory at the peak."""

import io

import numpy as np
import pandas as pd

random = np.random.default_rng(1)
orders = pd.DataFrame({"shop": random.integers(0, 5000, 2_000_000), "price": random.random(2_000_000)})
orders["label"] = orders["shop"].astype(str)
text = orders.head(600_000).to_csv()
parsed = pd.read_csv(io.StringIO(text))
shops = orders.groupby("shop")["price"].agg(["mean", "size"]).reset_index()
joined = orders.merge(shops, on="shop")
ranked = joined.sort_values("price")
records = ranked.head(200_000).to_dict("records")
