"""Generators of watertight, colored training shapes with true captions. They are training data only."""

from procedural.aircraft import generate_aircraft
from procedural.beds import generate_bed
from procedural.benches import generate_bench
from procedural.boats import generate_boat
from procedural.buildings import generate_building
from procedural.cabinets import generate_cabinet
from procedural.chairs import generate_chair
from procedural.lamps import generate_lamp
from procedural.plants import generate_plant
from procedural.sofas import generate_sofa
from procedural.street_furniture import generate_street_furniture
from procedural.tables import generate_table
from procedural.trees import generate_tree
from procedural.vehicles import generate_vehicle

GENERATORS = {
    "aircraft": generate_aircraft,
    "bed": generate_bed,
    "bench": generate_bench,
    "boat": generate_boat,
    "building": generate_building,
    "cabinet": generate_cabinet,
    "chair": generate_chair,
    "lamp": generate_lamp,
    "plant": generate_plant,
    "sofa": generate_sofa,
    "street_furniture": generate_street_furniture,
    "table": generate_table,
    "tree": generate_tree,
    "vehicle": generate_vehicle,
}
