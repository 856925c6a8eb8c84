"""Prices options on a Dask cluster, and compares the bits with those of one machine.

It needs `pip install 'dask[distributed]'`. For other machines, give Client a scheduler's address.
"""

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import lanewise as lw


def normal_cdf(d):
    return 0.5 * lw.erfc(-d * 0.5**0.5)


@lw.fuse
def black_scholes(spot, strike, years, rate=0.03, volatility=0.2):
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d) - discounted * normal_cdf(d - spread)
    return call, call - spot + discounted


def main():
    random = da.random.default_rng(0)
    spot = random.uniform(50, 150, (2000, 1000), chunks=(500, 250))
    years = random.uniform(0.1, 2, (2000, 1), chunks=(800, 1))
    strike = np.linspace(80, 120, 1000)

    call, put = black_scholes(spot, strike, years)  # lazy: one fused call for each chunk
    mean_call = lw.mean(call)  # across the chunks

    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        spot, years, prices, mean_call = dask.compute(spot, years, (call, put), mean_call)

    there, here = np.array(prices), np.array(black_scholes(spot, strike, years))
    differing = np.count_nonzero(there.view(np.uint64) != here.view(np.uint64))
    print(f"{differing} of {here.size:,} prices differ from one machine's")
    print(f"mean call: {mean_call:.17g} on the cluster, {lw.mean(here[0]):.17g} on one machine")


if __name__ == "__main__":
    main()
