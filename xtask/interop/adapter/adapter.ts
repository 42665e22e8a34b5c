// A second implementation of the jcs, jose and declarations suites, on Node's own libraries.
// It shows that the vectors can be passed from their texts, and is a model for an adapter.

import { createHash, createPublicKey } from "node:crypto";
import { createInterface } from "node:readline";
import canonicalize from "canonicalize";
import * as jose from "jose";

type Answer = Record<string, unknown>;
type KeySet = { keys: jose.JWK[] };
type Entry = { name: string; version?: string; contentHash?: string };
type Lists = Partial<Record<(typeof KINDS)[number], Entry[]>> & { instructions?: string | null };
type Manifest = Lists & Record<"server" | "publisher" | "nonce" | "issuedAt" | "expiresAt", string>;
type Bundle = Lists & { manifest: Manifest; signature: string };
type Verification = { bundle: Bundle; jwks: KeySet; server: string; at: string };
type Coverage = "signed" | "unsigned" | "denied";
type Request = { id: string } & (
  | { suite: "jcs"; input: { json: string } | { base64url: string } }
  | { suite: "jose"; input: { jwks: KeySet; jws: string; payload?: string; typ?: string } }
  | { suite: "declarations"; input: Question }
);
type Question =
  | { op: "hash"; tool: string }
  | { op: "uri"; uri: string }
  | ({ op: "verify" | "live" } & Verification);

const KINDS = ["tools", "prompts", "resources", "resourceTemplates"] as const;
const ALGORITHMS = new Map([["P-256", "ES256"], ["Ed25519", "EdDSA"]]);
const SKEW_MS = 60_000;

function demand(condition: unknown, fault: string): asserts condition {
  if (!condition) throw new Error(fault);
}

function decode(base64url: string): string {
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  return decoder.decode(Buffer.from(base64url, "base64url"));
}

/** `JSON.parse`, less what RFC 8785 forbids: duplicate keys and lone surrogates. */
function parse(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const objects: Set<string>[] = [];
  for (const [token, string, colon] of text.matchAll(/("(?:[^"\\]|\\.)*")(\s*:)?|[{}]/g)) {
    if (token === "{") objects.push(new Set());
    if (token === "}") objects.pop();
    if (string === undefined) continue;
    const decoded: string = JSON.parse(string);
    demand(decoded.isWellFormed(), "lone surrogate");
    if (colon === undefined) continue;
    demand(!objects.at(-1)?.has(decoded), "duplicate key");
    objects.at(-1)?.add(decoded);
  }
  return value;
}

function canonical(value: unknown): string {
  const text = canonicalize(value);
  demand(text !== undefined, "not JSON");
  return text;
}

function digest(value: unknown): string {
  return `sha256-${createHash("sha256").update(canonical(value)).digest("base64url")}`;
}

function contentHash({ contentHash: _, ...declaration }: Entry): string {
  return digest(declaration);
}

function mediaType(typ: string | undefined): string | undefined {
  return typ?.toLowerCase().replace(/^application\//, "");
}

/** Node takes an Ed25519 point of order 1, 2, 4 or 8, whose signatures anyone can make. */
function hasSmallOrder(point: string): boolean {
  const y = BigInt(`0x${Buffer.from(point, "base64url").reverse().toString("hex")}`) % 2n ** 255n;
  const ofOrderEight = 121666n * (2n * y ** 2n - 1n) - 121665n * y ** 4n;
  return (y * (y ** 2n - 1n) * ofOrderEight) % (2n ** 255n - 19n) === 0n;
}

function checkKey({ kty, crv, x = "", y, d }: jose.JWK): void {
  demand(d === undefined, "a private key");
  createPublicKey({ key: { kty, crv, x, y }, format: "jwk" });
  demand(crv !== "Ed25519" || !hasSmallOrder(x), "a key of small order");
}

/** Returns the thumbprint of the key that verifies. */
async function signerOf(jwks: KeySet, jws: string, detached?: string, typ?: string): Promise<string> {
  const parts = /^([\w-]+)\.([\w-]*)\.([\w-]+)$/.exec(jws);
  demand(parts, "not a compact JWS");
  const [, header, attached, signature] = parts;
  demand(detached === undefined || attached === "", "not detached");
  const payload = detached === undefined ? attached : Buffer.from(detached).toString("base64url");

  const { kid, typ: given } = parse(decode(header)) as jose.JWSHeaderParameters;
  const allowed = typ === undefined ? [undefined, "jose", "jwt"] : [mediaType(typ)];
  demand(allowed.includes(mediaType(given)), "signed for another purpose");

  jwks.keys.filter((jwk) => ALGORITHMS.has(jwk.crv ?? "")).forEach(checkKey);
  for (const jwk of jwks.keys) {
    const algorithm = ALGORITHMS.get(jwk.crv ?? "");
    if (algorithm === undefined || (kid !== undefined && kid !== jwk.kid)) continue;
    try {
      await jose.flattenedVerify({ protected: header, payload, signature }, jwk, { algorithms: [algorithm] });
      return await jose.calculateJwkThumbprint(jwk);
    } catch {
      // Another key may verify it.
    }
  }
  throw new Error("no key verifies");
}

function canonicalUri(uri: string): string {
  const url = new URL(uri);
  demand(!uri.includes("#") && url.username === "" && url.password === "", "not a server URI");
  const text = url.pathname === "/" ? `${url.protocol}//${url.host}${url.search}` : url.href;
  return text.replace(/%[0-9a-f]{2}/gi, (escape) => escape.toUpperCase());
}

async function verifyManifest({ bundle, jwks, server, at }: Verification): Promise<string> {
  const { manifest, signature } = bundle;
  const signer = await signerOf(jwks, signature, canonical(manifest));
  const { publisher, nonce, issuedAt, expiresAt } = manifest;
  demand([publisher, nonce, issuedAt, expiresAt].every((member) => typeof member === "string"), "malformed");
  demand(canonicalUri(manifest.server) === canonicalUri(server), "signed for another server");
  const now = Date.parse(at);
  demand(Date.parse(issuedAt) - SKEW_MS <= now && now <= Date.parse(expiresAt) + SKEW_MS, "not valid now");
  return signer;
}

function coverage(bundle: Bundle): Coverage[] {
  const { manifest, instructions } = bundle;
  const verdicts = KINDS.flatMap((kind) => {
    const listed = bundle[kind] ?? [];
    const identity = (one: Entry): string => (kind.startsWith("resource") ? contentHash(one) : one.name);
    return listed.map((one): Coverage => {
      if (kind === "resourceTemplates" && manifest[kind] === undefined) return "unsigned";
      const hash = contentHash(one);
      const matches = (entry: Entry): boolean =>
        entry.name === one.name && entry.version === one.version && entry.contentHash === hash;
      const alone = listed.filter((other) => identity(other) === identity(one)).length === 1;
      return alone && one.contentHash === hash && manifest[kind]?.some(matches) ? "signed" : "denied";
    });
  });
  if (instructions === undefined) return verdicts;
  if (manifest.instructions === undefined) return [...verdicts, "unsigned"];
  return [...verdicts, manifest.instructions === digest(instructions) ? "signed" : "denied"];
}

async function declarations(question: Question): Promise<Answer | undefined> {
  switch (question.op) {
    case "hash":
      return { contentHash: contentHash(parse(question.tool) as Entry) };
    case "uri":
      return { canonical: canonicalUri(question.uri) };
    case "live":
      await verifyManifest(question);
      return { coverage: coverage(question.bundle) };
    case "verify": {
      const signer = await verifyManifest(question);
      const { bundle } = question;
      const { manifest } = bundle;
      demand(coverage(bundle).every((verdict) => verdict === "signed"), "a declaration is not signed");
      const complete = KINDS.every((kind) => (bundle[kind]?.length ?? 0) === (manifest[kind]?.length ?? 0));
      demand(complete && !manifest.instructions === (bundle.instructions === undefined), "one is missing");
      return { signer, manifestHash: digest(manifest) };
    }
  }
}

/** Throws for an input that is not valid, and returns nothing for one that it does not implement. */
async function answer({ suite, input }: Request): Promise<Answer | undefined> {
  switch (suite) {
    case "jcs": {
      const value = parse("json" in input ? input.json : decode(input.base64url));
      return { canonical: canonical(value), digest: digest(value) };
    }
    case "jose":
      return { signer: await signerOf(input.jwks, input.jws, input.payload, input.typ) };
    case "declarations":
      return declarations(input);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request: Request = JSON.parse(line);
  const reply = await answer(request).then(
    (members) => (members ? { answer: { valid: true, ...members } } : { skip: "not implemented" }),
    (error: unknown) => ({ answer: { valid: false, reason: String(error) } }),
  );
  console.log(JSON.stringify({ id: request.id, ...reply }));
}
