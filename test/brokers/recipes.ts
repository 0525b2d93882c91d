import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readdir, symlink, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";

const run = promisify(execFile);
const maxBuffer = 64 * 1024 * 1024;

/** The tools that recipes rely on, and where to get each. */
export const PREREQUISITES = {
  micromamba: "micromamba (https://mamba.readthedocs.io)",
  "apt-get": "apt-get (Debian or Ubuntu)",
  go: "Go (https://go.dev/dl)",
  java: "Java 17 or later (https://adoptium.net)",
  mvn: "Maven (https://maven.apache.org)",
} as const;

/** One way to put pinned packages into a folder. */
export interface Recipe {
  packages: string[];
  needs: (keyof typeof PREREQUISITES)[];
  /** `folder` does not exist yet; `scratch` does, and is deleted afterwards. */
  install(folder: string, scratch: string): Promise<unknown>;
}

/** Packages from conda-forge. Their programs land in `bin`. */
export function conda(...packages: string[]): Recipe {
  const channel = ["--override-channels", "--channel", "conda-forge"];
  return {
    packages,
    needs: ["micromamba"],
    install: (folder) =>
      run("micromamba", ["create", "--yes", "--quiet", "--prefix", folder, ...channel, ...packages], { maxBuffer }),
  };
}

/** The system's own packages, by name or apt pattern, unpacked without root. Their programs land in `usr/bin`. */
export function debian(...packages: string[]): Recipe {
  return {
    packages,
    needs: ["apt-get"],
    async install(folder, scratch) {
      await mkdir(join(scratch, "lists", "partial"), { recursive: true });
      const ownLists = ["-qq", "-o", `Dir::State::Lists=${join(scratch, "lists")}`, "-o", `Dir::Cache=${scratch}`];
      await run("apt-get", [...ownLists, "update"], { maxBuffer });
      await run("apt-get", [...ownLists, "download", ...packages], { cwd: scratch, maxBuffer });
      for (const file of await readdir(scratch)) {
        if (file.endsWith(".deb")) await run("dpkg-deb", ["--extract", join(scratch, file), folder]);
      }
    },
  };
}

export function findOnPath(tool: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, tool))
    .find(existsSync);
}

/** A program of the system's, linked from `bin`. If it is not on the PATH, root gets Debian's package of that name. */
export function systemProgram(name: string): Recipe {
  return {
    packages: [name],
    needs: [],
    async install(folder) {
      if (!findOnPath(name) && process.getuid?.() === 0) {
        const options = { env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" }, maxBuffer };
        await run("apt-get", ["update"], options);
        await run("apt-get", ["install", "--yes", "--no-install-recommends", name], options);
      }
      const program = findOnPath(name);
      if (!program) throw new Error(`is not on the PATH. Install it (sudo apt-get install ${name}) and run again.`);
      await mkdir(join(folder, "bin"), { recursive: true });
      await symlink(program, join(folder, "bin", name));
    },
  };
}

/** A Go program, as `module@version`. It lands in `bin`. */
export function goModule(module: string): Recipe {
  return {
    packages: [module],
    needs: ["go"],
    install: (folder, scratch) =>
      run("go", ["install", module], {
        cwd: scratch,
        env: { ...process.env, GOBIN: join(folder, "bin"), CGO_ENABLED: "0" },
        maxBuffer,
      }),
  };
}

/** Maven artifacts, as `group:artifact:version`. They and their runtime dependencies land in `lib`. */
export function maven(...packages: string[]): Recipe {
  return {
    packages,
    needs: ["java", "mvn"],
    async install(folder, scratch) {
      await writeFile(join(scratch, "pom.xml"), pom(packages));
      const copy = ["dependency:copy-dependencies", "-DincludeScope=runtime"];
      await run("mvn", ["--batch-mode", "--quiet", ...copy, `-DoutputDirectory=${join(folder, "lib")}`], {
        cwd: scratch,
        maxBuffer,
      });
    },
  };
}

function pom(packages: string[]): string {
  const coordinates = (artifact: string): string => {
    const [group, name, version] = artifact.split(":");
    return `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;
  };
  const dependencies = packages.map((artifact) => `<dependency>${coordinates(artifact)}</dependency>`).join("");
  return `<project><modelVersion>4.0.0</modelVersion>${coordinates("agentbus:download:1")}<dependencies>${dependencies}</dependencies></project>`;
}
