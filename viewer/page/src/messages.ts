// What envviewer and the page say to each other. The View's parts are those of envserver.proto as
// JSON, where bytes are base64 and a field that is zero or empty is left out.

export interface Element {
  name?: string;
  type: string;
  size: [number, number, number];
  color: [number, number, number, number];
  body?: number;
  mesh?: number;
}

export interface Scene {
  elements?: Element[];
  meshes?: { vertices?: string; faces?: string }[];
}

export interface Camera {
  target: [number, number, number];
  distance?: number;
  azimuth?: number;
  elevation?: number;
  fieldOfView?: number;
}

export interface Poses {
  data?: string;
  camera: Camera;
}

export interface Image {
  width: number;
  height: number;
  rgb: string;
}

export interface Status {
  paused: boolean;
  actor: string;
  keys: string;
  facts: [string, string][];
}

export interface News {
  episodes?: { totalReward?: number | string }[];
  scene?: Scene;
  poses?: Poses;
  image?: Image;
  text?: string;
  excuse?: string;
  status?: Status;
  notice?: string;
  ended?: string;
  lost?: string;
}

export interface Operation {
  button: "NONE" | "LEFT" | "RIGHT" | "MIDDLE";
  body: number;
  dx: number;
  dy: number;
}

export type Order =
  | { pause: boolean }
  | { step: true }
  | { reset: number | null }
  | { speed: number }
  | { actor: string }
  | { keys: string[] }
  | { camera: Operation }
  | { perturb: Operation };

export interface Environment {
  name: string;
  playable: boolean;
  observations: string;
  actions: string;
}

export interface Session {
  id: string;
  env: string;
  numEnvs: number;
  peer?: string;
  steps?: string;
  seconds: number;
}

export interface Overview {
  address: string;
  hasRuns: boolean;
  error?: string;
  environments: Environment[];
  sessions: Session[];
}

export interface RunEntry {
  name: string;
  env: string;
  changed: number;
}

export interface Run {
  name: string;
  settings: Record<string, string>;
  videos: string[];
  steps: number[];
  returns: number[];
  problem?: string;
}

export function bytesOf(base64 = ""): Uint8Array<ArrayBuffer> {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** The whole address of one of our routes, with the token of the link that opened the page. */
export function signed(path: string): string {
  const url = new URL(path, location.origin);
  url.searchParams.set("token", new URLSearchParams(location.search).get("token") ?? "");
  return url.href;
}

export async function ask<T>(path: string): Promise<T> {
  const response = await fetch(signed(path));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
