"""Turn a spec, which may leave things out, into a complete plan. `resolve.py` runs the stages:

1. `from_source` and `repair` fill in what a checkpoint knows, and what ML-Agents' own names say.
2. `bindings` gives each input a shape, with `open_axes`, and `traced_policy` traces the graph into `outputs`.
3. `memory` pairs state inputs with outputs.
4. `roles` says what each output is. `candidates`, `actions` and `heads` choose the actions. `one_hot` finds
   the choice behind a one-hot output, and `critic` looks out for an output that is not the action.
5. `inputs` says what feeds the other inputs, with `switches`, `images`, `sensors` and `fitting`.

A stage that finds two answers raises the question in `open_choices`. `describe` prints it all, for `inspect`.
"""
