// A scene's elements as three.js meshes.

import * as THREE from "three";
import { bytesOf, type Element, type Scene } from "./messages";

export type Solid = THREE.Mesh<THREE.BufferGeometry, THREE.MeshStandardMaterial>;

const ENDLESS = 2000; // Half the extent of a plane without an end.

export function solidOf(element: Element, scene: Scene): Solid {
  const [red, green, blue, opacity] = element.color;
  const material = new THREE.MeshStandardMaterial({
    color: new THREE.Color().setRGB(red, green, blue, THREE.SRGBColorSpace),
    roughness: element.type === "plane" ? 0.9 : 0.45,
    flatShading: element.type === "mesh",
    transparent: opacity < 1,
    opacity,
  });
  if (element.type === "plane") {
    material.map = checker();
    material.polygonOffset = true; // Things lie flat on it.
    material.polygonOffsetFactor = 1;
  }
  const solid = new THREE.Mesh(geometryOf(element, scene), material);
  solid.castShadow = element.type !== "plane" && opacity > 0.5;
  solid.receiveShadow = true;
  solid.matrixAutoUpdate = false;
  solid.userData = element;
  return solid;
}

function geometryOf({ type, size: [x, y, z], mesh = 0 }: Element, scene: Scene) {
  const alongZ = Math.PI / 2;
  switch (type) {
    case "plane":
      return plane(x || ENDLESS, y || ENDLESS);
    case "capsule":
      return new THREE.CapsuleGeometry(x, 2 * z, 8, 24).rotateX(alongZ);
    case "cylinder":
      return new THREE.CylinderGeometry(1, 1, 2, 40).rotateX(alongZ).scale(x, y, z);
    case "box":
      return new THREE.BoxGeometry(2 * x, 2 * y, 2 * z);
    case "mesh": {
      const { vertices, faces } = scene.meshes?.[mesh] ?? {};
      const points = new Float32Array(bytesOf(vertices).buffer);
      const geometry = new THREE.BufferGeometry()
        .setAttribute("position", new THREE.BufferAttribute(points, 3))
        .setIndex(new THREE.BufferAttribute(new Uint32Array(bytesOf(faces).buffer), 1))
        .scale(x, y, z);
      geometry.computeVertexNormals();
      return geometry;
    }
    default:
      return new THREE.SphereGeometry(1, 40, 24).scale(x, y, z);
  }
}

/** Its squares are half a unit wide, or less on a small plane. */
function plane(x: number, y: number): THREE.BufferGeometry {
  const geometry = new THREE.PlaneGeometry(2 * x, 2 * y, 16, 16);
  const repeats = Math.max(1, 4 / Math.max(x, y));
  const points = geometry.getAttribute("position");
  for (let i = 0; i < points.count; i++) {
    geometry.getAttribute("uv").setXY(i, repeats * points.getX(i), repeats * points.getY(i));
  }
  return geometry;
}

function checker(): THREE.Texture {
  const canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 256 });
  const context = canvas.getContext("2d");
  if (context) {
    context.fillStyle = "#4c5c7e";
    context.fillRect(0, 0, 256, 256);
    context.fillStyle = "#62749c";
    context.fillRect(0, 0, 128, 128);
    context.fillRect(128, 128, 128, 128);
  }
  const texture = new THREE.CanvasTexture(canvas);
  texture.wrapS = texture.wrapT = THREE.RepeatWrapping;
  texture.colorSpace = THREE.SRGBColorSpace;
  texture.anisotropy = 4;
  return texture;
}

export function discard(solid: Solid): void {
  solid.removeFromParent();
  solid.geometry.dispose();
  solid.material.map?.dispose();
  solid.material.dispose();
}
