"""The reproduction's own figures: those that need no training, and figure 8."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import results, wording
from rsvae.report.figures import curves, style
from rsvae.report.reproduction import original, oscillations

BLUE, BLACK = style.COLOURS[:2]


def geodesic(experiment: Experiment) -> Figure:
    """Figure 1: the distance to a target along the geodesics of W₂ and of RS."""
    table = results.study(experiment, "geodesic")
    figure, (plane, moving, mixing) = style.panels(1, 3, 2.1)
    for side in (1, -1):
        arrow = {"arrowstyle": "->", "linestyle": ":", "shrinkA": 5, "shrinkB": 5}
        plane.annotate("", (side, 2 * side), (-side, 2 * side), arrowprops=arrow)
        for x, y, name, marker, fill in (
            (-1, 2, r"$\mu_{-1}$", "o", BLACK),
            (1, 2, r"$\mu_1$", "o", "white"),
            (1, 0, r"$\nu$", "s", BLUE),
        ):
            plane.plot(side * x, side * y, marker, color=BLACK, markerfacecolor=fill, markersize=6)
            plane.text(side * x, side * y + 0.35, name, ha="center")
    plane.set(
        xlim=(-1.7, 1.7), ylim=(-2.6, 3), xlabel="$x_1$", ylabel="$x_2$", title="The measures"
    )
    moving.plot(table.t, table.w2, color=BLACK)
    moving.set(xlabel="$t$", ylabel=r"$W_2^2(\mu_t, \nu)$", title="Moving the masses")
    mixing.plot(table.t, table.rs, color=BLUE)
    mixing.set(xlabel="$t$", ylabel=r"$\mathrm{RS}^2(\mu_t, \nu)$", title="Mixing the two ends")
    return figure


def scatter(experiment: Experiment, runs: list[Run]) -> Figure:
    """Figure 8: RS against the second distance late in training, for each dataset."""
    groups = results.by_dataset(runs).values()
    columns, rows = min(len(groups), 3), math.ceil(len(groups) / 3)
    figure = Figure((min(style.WIDTH, 3 * columns), 2.45 * rows), layout="constrained")
    for panel, seeds in zip(style.first_panels(figure, len(groups), columns), groups, strict=True):
        second, span = curves.second_distance(experiment, seeds[0].dataset), "no epochs"
        for variant, run in enumerate(results.finished(experiment, seeds)):
            part = oscillations.settled(results.trace(experiment, run))
            line = style.line_of(experiment, run.model, variant, linestyle="none", markersize=2.5)
            line |= {"markerfacecolor": "none", "markeredgewidth": 0.6} if variant else {}
            panel.plot(part.rs_paper + original.OFFSET, part[second], **line)
            span = f"epochs {part.index[0]} to {part.index[-1]}"
        r = oscillations.correlation(experiment, seeds, "rs_paper", second)
        finding = "too few for $r$" if r is None else f"$r$ = {r.text(2)}"
        label = wording.run_label(experiment, seeds)
        names = f"{experiment.dataset_label(seeds[0].dataset)}, {label}"
        panel.set_title(f"{style.plain(names)}\n{span}\n{finding}")
        panel.set(xlabel=f"RS by equation 20, plus {original.OFFSET}", ylabel=second.upper())
        panel.xaxis.set_major_locator(MaxNLocator(3))
    return figure


def xi_curves(experiment: Experiment) -> Figure:
    """Figure 9: ξ and its first two derivatives against equation 20, and the error."""
    table = results.study(experiment, "xi_curves").query("dim == 64")
    share = table.density.cumsum() / table.density.sum()
    typical = table.a[share.between(0.005, 0.995)]
    figure, axes = style.panels(2, 2, 3.7)
    for order, name in enumerate((r"$\xi(a)$", r"$\xi'(a)$", r"$\xi''(a)$")):
        axes[order].plot(
            table.a, table[f"exact{order}"], color=BLACK, linewidth=2.4, alpha=0.35, label="Exact"
        )
        axes[order].plot(table.a, table[f"paper{order}"], "--", color=BLUE, label="Equation 20")
        axes[order].set_ylabel(name)
    axes[3].plot(table.a, table.paper0 - table.exact0, "--", color=BLUE)
    axes[3].set_ylabel(r"Equation 20 minus $\xi(a)$")
    for panel in axes:
        label = "99% of normal samples"
        panel.axvspan(typical.min(), typical.max(), color="0.92", zorder=0, label=label)
        panel.set(xlabel="Radius $a$", xlim=(0, table.a.max()))
    style.legend_above(axes[0])
    return figure


def distance_costs(experiment: Experiment) -> Figure:
    """Plot the bias, time and gradient noise of each latent distance, by dimension."""
    table = results.study(experiment, "distance_costs")
    figure, axes = style.panels(1, 3, 2.5)
    names = {
        "bias": "Mean error on $N(0, I)$",
        "milliseconds": "Time, ms",
        "noise": "Gradient noise",
    }
    for panel, (column, name) in zip(axes, names.items(), strict=True):
        for distance, rows in table.groupby("distance", sort=False):
            line = style.line_of(experiment, str(distance))
            panel.plot(rows.dim, rows[column], **line, label=original.DISTANCES[str(distance)])
        panel.set_xscale("log", base=2)
        panel.set_xticks([2, 8, 32, 128], ["2", "8", "32", "128"])
        panel.set(xlabel="Dimension $N$", ylabel=name)
    axes[0].axhline(0, color="0.6", linewidth=0.6)
    style.log_scale(axes[1])
    style.legend_above(axes[1], 4)
    return figure


def statements(experiment: Experiment) -> Figure:
    """Plot both sides of each of the cookbook's five statements."""
    table = dict(list(results.study(experiment, "statements").groupby("statement")))
    figure, axes = style.panels(2, 3, 4.1)

    def against(panel: Axes, name: str, title: str, left: str, right: str) -> None:
        rows = table[name]
        panel.axline((rows.left.min(),) * 2, slope=1, color="0.6", linewidth=0.7)
        panel.plot(rows.left, rows.right, "o", color=BLUE)
        panel.set(title=title, xlabel=left, ylabel=right)

    def along(panel: Axes, name: str, title: str, x: str, y: str, left: str, right: str) -> None:
        panel.plot(table[name].x, table[name].left, "o-", color=BLUE, label=left)
        panel.plot(table[name].x, table[name].right, "--", color=BLACK, label=right)
        panel.set(title=title, xlabel=x, ylabel=y)
        panel.legend()

    against(axes[0], "duality", "1. Duality", "Primal", "Dual")
    against(axes[1], "factorisation", "2. Factorisation", "$W_c$", "Best encoder's cost")
    along(axes[2], "relaxation", "3. Relaxation", r"$\lambda$", "Cost", r"$W_c^\lambda$", "$W_c$")
    axes[2].set_xscale("log")
    along(axes[3], "decoder_noise", "4. Decoder noise", r"$\sigma^2$", "Best $c^2$", "$W_c$", "POT")
    against(axes[4], "aae_below_avb", "5. AAE and AVB", r"$D_\mathrm{AAE}$", r"$D_\mathrm{AVB}$")
    axes[5].set_axis_off()
    return figure
