"""The A2A plumbing on both sides of a task."""

from a2a.client import Client
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Role, SendMessageRequest


def agent_card(url: str, binding: str = "JSONRPC", version: str = "1.0") -> AgentCard:
    return AgentCard(
        name="worker",
        description="Does tasks with MCP tools",
        version="1",
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="work", name="Work", description="Does one task", tags=["example"])],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        supported_interfaces=[AgentInterface(url=url, protocol_binding=binding, protocol_version=version)],
    )


async def send(worker: Client, text: str, task_id: str | None = None) -> str:
    """Starts or resumes a task, waits for the turn to end, and returns the task's id."""
    message = new_text_message(text, task_id=task_id, role=Role.ROLE_USER)
    async for event in worker.send_message(SendMessageRequest(message=message)):
        task_id = task_id or event.task.id
    assert task_id, "the worker made no task"
    return task_id


async def task_of(request: RequestContext, events: EventQueue) -> TaskUpdater:
    """The task that a request is about, which is created in its first turn."""
    assert request.task_id and request.context_id
    if request.current_task is None and request.message is not None:
        await events.enqueue_event(new_task_from_user_message(request.message))
    return TaskUpdater(events, request.task_id, request.context_id)
