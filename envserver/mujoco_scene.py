"""The scene of any MuJoCo environment. It needs no OpenGL."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from envserver.scene import Camera, Element, Mesh, Operation, Scene, Shape

_GEOM = mujoco.mjtGeom
# Each type's shape, and which of MuJoCo's three sizes is its half extent along x, y and z.
_SHAPES: dict[int, tuple[Shape, list[int]]] = {
    int(_GEOM.mjGEOM_PLANE): ("plane", [0, 1, 2]),
    int(_GEOM.mjGEOM_SPHERE): ("sphere", [0, 0, 0]),
    int(_GEOM.mjGEOM_CAPSULE): ("capsule", [0, 0, 1]),
    int(_GEOM.mjGEOM_ELLIPSOID): ("ellipsoid", [0, 1, 2]),
    int(_GEOM.mjGEOM_CYLINDER): ("cylinder", [0, 0, 1]),
    int(_GEOM.mjGEOM_BOX): ("box", [0, 1, 2]),
}
_VISIBLE_GROUPS = 3  # As in MuJoCo's own renderer. Later groups hold collision shapes.
_FLATTEST_VIEW = -18  # From the side, near limbs hide far ones.
_UNSET_COLOR = [0.5, 0.5, 0.5, 1.0]
_LOOKS = [f"{kind}_{field}" for kind in ("geom", "site") for field in ("size", "rgba", "matid")]


class MujocoScene(Scene):
    """Only reads the data: one `mj_forward` more would change the trajectory.

    So the poses are those that MuJoCo's renderer would draw, from the start of the last substep.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._model: Any = None
        self._looks = b""
        self._perturb: Any = None
        camera, self._followed = _first_camera(env)
        super().__init__(camera)

    def generate_elements(self) -> tuple[list[Element], Camera]:
        model, data = self._env.model, self._env.data
        looks = b"".join(getattr(model, name).tobytes() for name in [*_LOOKS, "mat_rgba"])
        if model is not self._model or looks != self._looks:  # Some randomise them at each reset.
            self._model, self._looks = model, looks
            self._elements = list(_elements(model, data))
        return self._elements, self._present_camera()

    def _present_camera(self) -> Camera:
        if self._followed is None:
            return self.camera
        target = self._env.data.subtree_com[self._followed] + self.camera.target
        return dataclasses.replace(self.camera, target=target)

    def move_perturb(self, operation: Operation) -> None:
        """As in MuJoCo's own viewer: a spring pulls the body, or with the right button turns it."""
        model, data, perturb = self._env.model, self._env.data, self._perturb
        if perturb is not None and (operation.button is None or operation.body != perturb.select):
            data.xfrc_applied[perturb.select] = 0
            perturb = self._perturb = None
        if operation.button is None or not 0 < operation.body < model.nbody:
            return
        turning = operation.button == "right"
        seen = _seen_from(self._present_camera(), model, data)
        if perturb is None:
            perturb = self._perturb = mujoco.MjvPerturb()
            perturb.select = operation.body
            perturb.localpos[:] = model.body_ipos[operation.body]
            mujoco.mjv_initPerturb(model, data, seen, perturb)
        bits, mouse = mujoco.mjtPertBit, mujoco.mjtMouse
        perturb.active = bits.mjPERT_ROTATE if turning else bits.mjPERT_TRANSLATE
        action = mouse.mjMOUSE_ROTATE_V if turning else mouse.mjMOUSE_MOVE_V
        mujoco.mjv_movePerturb(model, data, action, operation.dx, operation.dy, seen, perturb)
        mujoco.mjv_applyPerturbForce(model, data, perturb)


def _elements(model: Any, data: Any) -> Iterator[Element]:
    """Their poses are views of the data, and so always current."""
    meshes: dict[tuple[bool, int], Mesh] = {}
    for kind, count in (("geom", model.ngeom), ("site", model.nsite)):
        for index in range(count):
            part, pose = getattr(model, kind)(index), getattr(data, kind)(index)
            color = _color(model, part)
            if part.group[0] >= _VISIBLE_GROUPS or not color[3]:
                continue
            if primitive := _SHAPES.get(int(part.type[0])):
                shape, size, mesh = primitive[0], part.size[primitive[1]].tolist(), None
            else:
                key = (int(part.type[0]) == int(_GEOM.mjGEOM_HFIELD), int(part.dataid[0]))
                if key not in meshes:
                    meshes[key] = (_terrain if key[0] else _mesh)(model, key[1])
                shape, size, mesh = "mesh", [1, 1, 1], meshes[key]
            body = int(part.bodyid[0])
            yield Element(
                name=part.name or model.body(body).name,
                type=shape,
                size=size,
                position=pose.xpos,
                rotation=pose.xmat.reshape(3, 3),
                color=color,
                body=body if model.body_weldid[body] else 0,
                mesh=mesh,
            )


def _color(model: Any, part: Any) -> list[float]:
    color: list[float] = part.rgba.tolist()
    if color == _UNSET_COLOR and part.matid[0] >= 0:
        color = model.mat_rgba[part.matid[0]].tolist()
        if (texture := np.max(model.mat_texid[part.matid[0]])) >= 0:  # Its mean will have to do.
            pixels = model.texture(texture).data
            mean = pixels.reshape(-1, pixels.shape[-1])[::97, :3].mean(0) / 255
            color[:3] = (color[:3] * mean).tolist()
    return color


def _mesh(model: Any, index: int) -> Mesh:
    vertices = model.mesh_vert[model.mesh_vertadr[index] :][: model.mesh_vertnum[index]]
    return Mesh(vertices, model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]])


def _terrain(model: Any, index: int) -> Mesh:
    field = model.hfield(index)
    rows, columns = field.data.shape
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    vertices = np.stack([x, y, field.data], -1).reshape(-1, 3) * field.size[:3]
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    triangles = np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return Mesh(vertices, (corners + triangles).reshape(-1, 3))


def _first_camera(env: Any) -> tuple[Camera, int | None]:
    """The model's tracking camera and the body that it follows, or else Gymnasium's camera."""
    model = env.model
    if (track := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")) >= 0:
        x, y, z = -model.cam_poscom0[track]
        distance = math.hypot(x, y, z)
        azimuth = math.degrees(math.atan2(y, x))
        elevation = min(math.degrees(math.atan2(z, math.hypot(x, y))), _FLATTEST_VIEW)
        if distance:
            return Camera((0, 0, 0), distance, azimuth, elevation), int(model.cam_bodyid[track])
    free = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, free)
    config = getattr(getattr(env, "mujoco_renderer", None), "default_cam_config", None) or {}
    names = ("lookat", "distance", "azimuth", "elevation")
    target, *rest = (config.get(name, getattr(free, name)) for name in names)
    return Camera(np.array(target), *rest), None


def _seen_from(camera: Camera, model: Any, data: Any) -> Any:
    """An empty MjvScene with this camera, from which MuJoCo takes the mouse's directions."""
    free, seen = mujoco.MjvCamera(), mujoco.MjvScene(model, 0)
    free.lookat[:], free.distance = camera.target, camera.distance
    free.azimuth, free.elevation = camera.azimuth, camera.elevation
    mujoco.mjv_updateCamera(model, data, free, seen)
    return seen
