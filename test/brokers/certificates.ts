import { execFile } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { temporaryFolder } from "./server-process.ts";

/** A certificate authority, and the server certificate and key that it signed, as PEM text and as files. */
export interface Certificates {
  ca: string;
  cert: string;
  key: string;
  caFile: string;
  certFile: string;
  keyFile: string;
}

const OPENSSL_CONFIG = `
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:localhost, IP:127.0.0.1
`;

/** For localhost and 127.0.0.1, from a new authority each time. The files go when this process ends. */
export async function makeCertificates(): Promise<Certificates> {
  const { path } = await temporaryFolder("certificates");
  const openssl = (line: string): Promise<unknown> => promisify(execFile)("openssl", line.split(" "), { cwd: path });
  const request = "req -config openssl.cnf -newkey rsa:2048 -nodes";
  await writeFile(join(path, "openssl.cnf"), OPENSSL_CONFIG);
  await Promise.all([
    openssl(`${request} -x509 -days 2 -extensions authority -subj /CN=agentbus-test-ca -keyout ca.key -out ca.pem`),
    openssl(`${request} -subj /CN=localhost -keyout server.key -out server.csr`),
  ]);
  await openssl(
    "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -CAcreateserial -days 2 -extfile openssl.cnf -extensions server -out server.pem",
  );
  const [caFile, certFile, keyFile] = [join(path, "ca.pem"), join(path, "server.pem"), join(path, "server.key")];
  const read = (file: string): Promise<string> => readFile(file, "utf8");
  return { ca: await read(caFile), cert: await read(certFile), key: await read(keyFile), caFile, certFile, keyFile };
}
