"""Warp compiles a kernel from its source, with `warp` among the globals of its module."""

import warp


@warp.kernel
def probe(
    density: warp.uint64,
    colour: warp.uint64,
    cells: warp.array(dtype=warp.vec3i),
    densities: warp.array(dtype=float),
    places: warp.array(dtype=warp.vec3),
    colours: warp.array(dtype=warp.vec3),
):
    row = warp.tid()
    cell = cells[row]
    densities[row] = warp.volume_lookup_f(density, cell[0], cell[1], cell[2])
    places[row] = warp.volume_index_to_world(density, warp.vec3(cell))
    colours[row] = warp.volume_lookup_v(colour, cell[0], cell[1], cell[2])
