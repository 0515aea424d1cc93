"""What the CMANet paper leaves open, tried in short runs and scored on validation positions.

    python benchmarks/csi_search.py WORK cmanet optimiser=adamw "lstm_width=256 learning_rate=0.002" ""

Each trial names the settings in which it differs from the defaults: those of the recipe, or the network's options.
"""

from csi_study import header, parser_for, recipe_with, row, traced

from cellfix.csi.recipe import EPOCH_SAMPLES
from cellfix.csi.training import train


def main():
    parser = parser_for(__doc__)
    parser.add_argument("network")
    parser.add_argument("trials", nargs="+")
    parser.add_argument("--site", default="etoile")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    data = traced(arguments.site, arguments.work, "train", max(arguments.epochs, 20) * EPOCH_SAMPLES + 4000)
    header("Network", "Trial", "Median / 90th percentile, m", "Samples a CPU second")
    for trial in arguments.trials:
        recipe = recipe_with(trial.split(), network=arguments.network, impairments=None, epochs=arguments.epochs)
        last = train(data, recipe).description.history[-1]
        row(arguments.network, trial, f"{last.median_m:.2f} / {last.p90_m:.2f}", round(last.samples_seen / last.cpu_s))


if __name__ == "__main__":
    main()
