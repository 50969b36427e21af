"""The addresses of models on Azure, Bedrock and Vertex, which depend on the user's settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec

# Each cloud's domain, for use where the user's settings are not available.
CLOUD_DOMAINS = {"azure": "azure.com", "bedrock": "amazonaws.com", "vertex": "googleapis.com"}


@dataclass(frozen=True, slots=True)
class Cloud:
    """The endpoint of a model that a cloud hosts."""

    provider: str
    url: str
    region: str = ""
    project: str = ""


def cloud_of(spec: ModelSpec, env: Mapping[str, str]) -> Cloud | None:
    """Return the model's endpoint, or None if no cloud hosts it. A missing setting raises `FleetError`."""

    def setting(what: str, given: str | None, *variables: str, default: str = "") -> str:
        values = (given or "", *(env.get(name, "") for name in variables), default)
        if value := next(filter(None, map(str.strip, values)), None):
            return value
        raise FleetError(
            f"model {spec} needs {what}: set {variables[0]} in the environment or in the home's .env"
        )

    def identifier(what: str, given: str | None, *variables: str, default: str = "") -> str:
        """Read a setting that becomes part of the address, and so must not name another host."""
        value = setting(what, given, *variables, default=default)
        if not re.fullmatch(
            r"[a-z\d-]+|[a-z\d.-]+:[a-z\d-]+" if what == "a project" else r"[a-z\d-]+", value
        ):
            raise FleetError(f"model {spec}: {value!r} is not the id of {what}")
        return value

    match spec.provider:
        case "azure":
            endpoint = setting("its resource's endpoint", spec.base_url, "AZURE_OPENAI_ENDPOINT")
            # The portal shows it with a deployment's path and an api-version, neither of which v1 takes.
            root = re.sub(r"(?<!/)/(openai([/?].*)?|v1/?)?$", "", endpoint)
            return Cloud("azure", f"{root}/openai/v1")
        case "bedrock":
            region = identifier("a region", spec.region, "AWS_REGION", "AWS_DEFAULT_REGION")
            return Cloud(
                "bedrock", spec.base_url or f"https://bedrock-runtime.{region}.amazonaws.com", region
            )
        case "vertex":
            region = identifier("a region", spec.region, "GOOGLE_CLOUD_LOCATION", default="global")
            project = identifier("a project", None, "GOOGLE_CLOUD_PROJECT")
            host = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}.get(
                region, f"{region}-aiplatform"
            )
            return Cloud("vertex", spec.base_url or f"https://{host}.googleapis.com", region, project)
    return None
