"""The readers of other papers, and ours for small data.

Each is a plain torch module, as `docs/extending.md` describes. The shapes are named as in
`rclib/model.py`, and the tensors that `forward` takes are those of `data.batches.Batch`.
"""
