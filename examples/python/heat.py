"""Spreads heat along a rod. Every call is traced, and regions name the phases."""

import rocsys

CELLS = 10_000
STEPS = 50


def relax(rod: list[float]) -> None:
    for cell in range(1, CELLS + 1):
        rod[cell] = (rod[cell - 1] + rod[cell + 1]) / 2


def main() -> None:
    rod = [100.0] + [0.0] * (CELLS + 1)
    with rocsys.user.region("solve"):
        for _ in range(STEPS):
            with rocsys.user.region("step"):
                relax(rod)
    print(f"{rod[1]:.1f} degrees")


if __name__ == "__main__":
    main()
