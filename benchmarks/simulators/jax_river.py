"""The river with a network in its flows, in JAX's own environment. Usage: jax_river.py JOB.json

It times the values and the slopes that the job asks for, and gives each result's sum of squares.
"""

import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
JOB = json.loads(Path(sys.argv[1]).read_text())
ROWS = {name: jnp.array(values) for name, values in JOB["rows"].items()}


def flows(x):
    count, units, arguments = len(JOB["constants"]), JOB["units"], JOB["reads"]
    own = dict(zip(JOB["constants"], x[:count], strict=True))
    hidden, output = jnp.split(x[count:], [units * (len(arguments) + 1)])
    hidden, output = hidden.reshape(units, -1), output.reshape(-1, units + 1)
    capacity, warm = own["soil capacity"], ROWS["temperature"]
    warmth = warm - own["melt temperature"]
    demand = 29.8 * ROWS["daylight"] * 24 * 0.611 * jnp.exp(17.3 * warm / (warm + 237.3))
    given = ROWS | {
        "demand": demand / (warm + 273.2),
        "thaw": own["melt factor"] * (warmth + jnp.sqrt(warmth**2 + 0.25)) / 2,
        "fall": ROWS["rain"] / (1 + jnp.exp(jnp.minimum(2 * (warm - own["snow temperature"]), 30))),
    }

    def step(stocks, day):
        snow, soil = stocks
        seen = jnp.array([(day | {"snow": snow, "soil": soil})[name] for name in arguments])
        values = jnp.tanh(hidden[:, 0] + hidden[:, 1:] @ seen)
        factors = jnp.exp(output[:, 0] + output[:, 1:] @ values)

        def corrected(name, plain, stock):
            return jnp.minimum(plain * factors[JOB["flows"].index(name)], jnp.maximum(plain, stock))

        drainage = jnp.exp(-own["recession"] * jnp.maximum(capacity - soil, 0))
        drainage = own["fastest drainage"] * drainage + jnp.maximum(soil - capacity, 0)
        flow = corrected("flow", jnp.minimum(drainage, soil), soil)
        fall = corrected("snowfall", day["fall"], soil)
        melt = corrected("melt", jnp.minimum(snow, day["thaw"]), snow)
        lost = corrected("evaporation", day["demand"] * jnp.minimum(soil / capacity, 1), soil)
        return (snow + fall - melt, soil + day["rain"] - fall + melt - lost - flow), flow

    start = jnp.float64(0), jnp.maximum(capacity - 3 / own["recession"], 0.3 * capacity)
    return jax.lax.scan(step, start, given)[1]


functions = {"values": jax.jit(jax.vmap(flows)), "slopes": jax.jit(jax.jacfwd(flows))}
answer = {}
for name in "with compiling", "once compiled":
    started = time.process_time()
    results = [np.asarray(functions[kind](np.array(x))) for kind, x in JOB["calls"]]
    answer[name] = time.process_time() - started
print(json.dumps(answer | {"sizes": [(result**2).sum() for result in results]}))
