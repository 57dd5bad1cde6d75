// Draws a scene with WebGL, and turns the mouse into operations.

import * as THREE from "three";
import { h } from "./dom";
import { bytesOf, type Camera, type Operation, type Poses, type Scene } from "./messages";
import { discard, type Solid, solidOf } from "./shapes";

/** Without `camera` the view moves in this page alone. Without `perturb` nothing can be dragged. */
export interface Mouse {
  camera?(operation: Operation): void;
  perturb?(operation: Operation): void;
}

const SKY = "#171d29";
const BUTTONS = ["LEFT", "MIDDLE", "RIGHT"] as const;
const { clamp, degToRad } = THREE.MathUtils;

export class World {
  private readonly renderer = new THREE.WebGLRenderer({ antialias: true });
  private readonly tether = h("div", { className: "tether", hidden: true });
  readonly element = h("div", { className: "world" }, this.renderer.domElement, this.tether);
  private readonly scene = new THREE.Scene();
  private readonly fog = new THREE.Fog(SKY);
  private readonly eye = new THREE.PerspectiveCamera();
  private readonly sun = new THREE.DirectionalLight("#fff4e5", 2.4);
  private readonly resizer = new ResizeObserver(() => this.resize());
  private readonly own = { azimuth: 0, elevation: 0, zoom: 1, pan: new THREE.Vector3() };
  private solids: Solid[] = [];
  private camera: Camera = { target: [0, 0, 0] };
  private drag?: { button: Operation["button"]; x: number; y: number; solid?: Solid };
  private request = 0;

  constructor(private readonly mouse: Mouse) {
    const sky = new THREE.HemisphereLight("#dfe8ff", "#4a4238", 1.5);
    sky.position.set(0, 0, 1);
    this.sun.castShadow = this.renderer.shadowMap.enabled = true;
    Object.assign(this.sun.shadow, { radius: 3, bias: -0.001 });
    this.sun.shadow.mapSize.set(1024, 1024);
    this.scene.add(sky, this.sun, this.sun.target);
    this.scene.background = this.fog.color;
    this.scene.fog = this.fog;
    this.eye.up.set(0, 0, 1);
    this.resizer.observe(this.element);
    this.listen(this.renderer.domElement);
  }

  build(scene: Scene): void {
    this.solids.forEach(discard);
    this.solids = (scene.elements ?? []).map((element) => solidOf(element, scene));
    for (const solid of this.solids) this.scene.add(solid);
  }

  pose({ data, camera }: Poses): void {
    const numbers = new Float64Array(bytesOf(data).buffer);
    const rotation = new THREE.Matrix3();
    const position = new THREE.Vector3();
    this.solids.forEach((solid, index) => {
      rotation.fromArray(numbers, 12 * index + 3).transpose();
      solid.matrix.setFromMatrix3(rotation).setPosition(position.fromArray(numbers, 12 * index));
      solid.matrixWorldNeedsUpdate = true;
    });
    this.camera = camera;
    this.redraw();
  }

  dispose(): void {
    cancelAnimationFrame(this.request);
    this.resizer.disconnect();
    this.solids.forEach(discard);
    this.renderer.dispose();
    this.renderer.forceContextLoss(); // A browser allows only a few at once.
  }

  private resize(): void {
    const { clientWidth: width, clientHeight: height } = this.element;
    this.renderer.setPixelRatio(devicePixelRatio);
    this.renderer.setSize(width, height, false);
    this.eye.aspect = width / Math.max(height, 1);
    this.redraw();
  }

  private redraw(): void {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      this.aim();
      this.renderer.render(this.scene, this.eye);
      this.stretchTether();
    });
  }

  /** Places the eye, and keeps fog and shadows in proportion to what it looks at. */
  private aim(): void {
    const { camera, own, eye, sun } = this;
    const target = new THREE.Vector3(...camera.target).add(own.pan);
    const distance = (camera.distance ?? 1) * own.zoom;
    const azimuth = degToRad((camera.azimuth ?? 0) + own.azimuth);
    const elevation = degToRad(clamp((camera.elevation ?? 0) + own.elevation, -89, 89));
    const ahead = new THREE.Vector3(Math.cos(azimuth), Math.sin(azimuth), Math.tan(elevation));
    eye.position.copy(target).addScaledVector(ahead.normalize(), -distance);
    eye.lookAt(target);
    Object.assign(eye, { fov: camera.fieldOfView ?? 45, near: distance / 50, far: distance * 8 });
    eye.updateProjectionMatrix();
    Object.assign(this.fog, { near: distance * 1.3, far: distance * 4.5 });
    sun.target.position.copy(target);
    sun.position.set(-0.6, -0.9, 2).multiplyScalar(distance).add(target);
    const reach = { left: -distance, right: distance, bottom: -distance, top: distance };
    Object.assign(sun.shadow.camera, reach, { near: distance / 10, far: distance * 5 });
    sun.shadow.camera.updateProjectionMatrix();
    sun.shadow.normalBias = distance / 300;
  }

  private listen(canvas: HTMLCanvasElement): void {
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      if (this.drag) return;
      canvas.setPointerCapture(event.pointerId);
      const button = BUTTONS[event.button] ?? "LEFT";
      const solid = button === "MIDDLE" ? undefined : this.draggableAt(event);
      this.drag = { button, x: event.offsetX, y: event.offsetY, solid };
      this.glow(0.3);
      this.operate(0, 0);
    };
    canvas.onpointermove = (event) => {
      if (!this.drag) {
        const solid = this.draggableAt(event);
        canvas.style.cursor = solid ? "grab" : "";
        canvas.title = solid?.userData.name ?? "";
        return;
      }
      const { x, y } = this.drag;
      Object.assign(this.drag, { x: event.offsetX, y: event.offsetY });
      this.operate(
        (event.offsetX - x) / canvas.clientHeight,
        (event.offsetY - y) / canvas.clientHeight,
      );
    };
    canvas.onlostpointercapture = () => {
      if (this.drag?.solid) this.mouse.perturb?.({ button: "NONE", body: 0, dx: 0, dy: 0 });
      this.glow(0);
      this.drag = undefined;
      this.redraw();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.moveCamera({
        button: "MIDDLE",
        body: 0,
        dx: 0,
        dy: clamp(event.deltaY / 1500, -0.1, 0.1),
      });
    };
  }

  private draggableAt({ offsetX, offsetY }: PointerEvent): Solid | undefined {
    if (!this.mouse.perturb) return undefined;
    const { clientWidth: width, clientHeight: height } = this.element;
    const ray = new THREE.Raycaster();
    ray.setFromCamera(
      new THREE.Vector2((2 * offsetX) / width - 1, 1 - (2 * offsetY) / height),
      this.eye,
    );
    return ray.intersectObjects<Solid>(this.solids.filter((each) => each.userData.body))[0]?.object;
  }

  private glow(strength: number): void {
    for (const { userData, material } of this.solids) {
      const held = userData.body === this.drag?.solid?.userData.body && this.drag?.solid;
      material.emissive.set("#ff7a2f").multiplyScalar(held ? strength : 0);
    }
  }

  private operate(dx: number, dy: number): void {
    if (!this.drag) return;
    const operation = {
      button: this.drag.button,
      body: this.drag.solid?.userData.body ?? 0,
      dx,
      dy,
    };
    if (this.drag.solid) this.mouse.perturb?.(operation);
    else this.moveCamera(operation);
    this.redraw();
  }

  private moveCamera(operation: Operation): void {
    if (this.mouse.camera) {
      this.mouse.camera(operation);
      return;
    }
    const { own, eye } = this;
    const { button, dx, dy } = operation;
    if (button === "LEFT") {
      const given = this.camera.elevation ?? 0;
      own.azimuth -= 180 * dx;
      own.elevation = clamp(own.elevation - 180 * dy, -89 - given, 89 - given);
    } else if (button === "RIGHT") {
      const height = 2 * (this.camera.distance ?? 1) * own.zoom * Math.tan(degToRad(eye.fov) / 2);
      own.pan.addScaledVector(
        new THREE.Vector3(-dx, dy, 0).applyQuaternion(eye.quaternion),
        height,
      );
    } else {
      own.zoom = clamp(own.zoom * Math.exp(2 * dy), 0.01, 100);
    }
    this.redraw();
  }

  /** A line from the dragged solid to the pointer. */
  private stretchTether(): void {
    this.tether.hidden = !this.drag?.solid;
    if (!this.drag?.solid) return;
    const seen = new THREE.Vector3()
      .setFromMatrixPosition(this.drag.solid.matrix)
      .project(this.eye);
    const x = ((seen.x + 1) / 2) * this.element.clientWidth;
    const y = ((1 - seen.y) / 2) * this.element.clientHeight;
    const [dx, dy] = [this.drag.x - x, this.drag.y - y];
    this.tether.style.width = `${Math.hypot(dx, dy)}px`;
    this.tether.style.transform = `translate(${x}px, ${y}px) rotate(${Math.atan2(dy, dx)}rad)`;
  }
}
