"""A plate-fin heat sink in a fan's air stream. It reads design.json and writes results.json."""

import json
import sys
from math import sqrt, tanh
from pathlib import Path

POWER = 60.0  # W
AMBIENT_TEMPERATURE = 25.0  # °C
FAN_PRESSURE = 12.0  # Pa
WIDTH = 0.06  # m
LENGTH = 0.06  # m
BASE_THICKNESS = 0.003  # m
AIR_DENSITY = 1.16  # kg/m³
AIR_VISCOSITY = 1.85e-5  # Pa s
AIR_CONDUCTIVITY = 0.026  # W/(m K)
AIR_SPECIFIC_HEAT = 1007.0  # J/(kg K)
PRANDTL = 0.71

design = json.loads(Path("design.json").read_text(encoding="utf-8"))
fin_count = design["fins"]
metal = design["metal"]
height = design["height"] / 1000
thickness = design["thickness"] / 1000
gap = (WIDTH - fin_count * thickness) / (fin_count - 1)

# The fan pressure equals the laminar friction loss between the fins plus the dynamic pressure.
friction = 12 * AIR_VISCOSITY * LENGTH / gap**2
velocity = (sqrt(friction**2 + 2 * AIR_DENSITY * FAN_PRESSURE) - friction) / AIR_DENSITY
reynolds = AIR_DENSITY * velocity * 2 * gap / AIR_VISCOSITY
if reynolds > 4000:
    sys.exit(f"The flow is turbulent (Re = {reynolds:.0f}), which this model does not cover.")

graetz = reynolds * PRANDTL * 2 * gap / LENGTH
nusselt = 7.54 + 0.03 * graetz / (1 + 0.016 * graetz ** (2 / 3))
heat_transfer_coefficient = nusselt * AIR_CONDUCTIVITY / (2 * gap)
fin_parameter = height * sqrt(2 * heat_transfer_coefficient / (metal["conductivity"] * thickness))
effective_area = (fin_count - 1) * LENGTH * (gap + 2 * height * tanh(fin_parameter) / fin_parameter)
heat_capacity_rate = AIR_DENSITY * velocity * (fin_count - 1) * gap * height * AIR_SPECIFIC_HEAT
base_resistance = BASE_THICKNESS / (metal["conductivity"] * WIDTH * LENGTH)
thermal_resistance = 1 / (heat_transfer_coefficient * effective_area) + 1 / (2 * heat_capacity_rate) + base_resistance

mass = 1000 * metal["density"] * LENGTH * (WIDTH * BASE_THICKNESS + fin_count * thickness * height)
temperature = AMBIENT_TEMPERATURE + POWER * thermal_resistance
Path("results.json").write_text(json.dumps({"mass": mass, "temperature": temperature}))
