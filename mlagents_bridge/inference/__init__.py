"""Complete a spec from the structure of the graph. `resolve.py` runs the stages:

1. `repair`: what the names say, if the model is in ML-Agents' form already.
2. `bindings`, `survey`: give each input a shape, and trace the graph into `outputs`.
3. `memory`: pair state inputs with outputs.
4. `roles`, `candidates`, `actions`, `spread`, `heads`: say what each output is, and choose the actions.
5. `inputs`, with `switches`, `images`, `pairing`, `sensors` and `fitting`: say what feeds the other inputs.

A stage that finds two answers raises the question of `readings`. `describe` prints it all, for `inspect`.
"""
