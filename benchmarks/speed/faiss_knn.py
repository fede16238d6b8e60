"""1-NN on the pixels of an .npz, as one would write it with FAISS."""

import json
import sys

import faiss
import numpy as np

arrays = np.load(sys.argv[1])
train, test = (arrays[name].reshape(-1, 3072).astype(np.float32) for name in ("x_train", "x_test"))
nearest = faiss.knn(test, train, 1)[1][:, 0]
print(json.dumps({"test": {"top1": (arrays["y_train"][nearest] == arrays["y_test"]).mean()}}))
