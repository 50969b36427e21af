"""The types of node. To add one, write a subclass of `NodeType` or `Pattern`, and list it here."""

from fleet.graphs.nodes.base import NodeType
from fleet.graphs.nodes.checks import Approve, RunChecks
from fleet.graphs.nodes.discover import Discover
from fleet.graphs.nodes.models import AgentCall, PromptCall
from fleet.graphs.nodes.route import Route
from fleet.graphs.nodes.skeptics import Skeptics
from fleet.graphs.nodes.summarize import Summarize
from fleet.graphs.nodes.supervise import Supervise
from fleet.graphs.nodes.tools import FunctionCall, RunCommand, ToolUse

# In the order in which the editor's schema and error messages list their keys.
NODE_TYPES: tuple[type[NodeType], ...] = (
    AgentCall,
    PromptCall,
    ToolUse,
    RunCommand,
    FunctionCall,
    RunChecks,
    Approve,
    Route,
    Skeptics,
    Summarize,
    Discover,
    Supervise,
)
