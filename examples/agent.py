"""Does the tasks of: anp-node offer add shout --pull --allow WHO"""

from anp_node import ClaimedTask, Client

node = Client()


@node.worker("shout")
def shout(text: str, task: ClaimedTask) -> str:
    return text.upper()


node.serve()
