from kombu.transport import pgmq
from psycopg import errors


class Transport(pgmq.Transport):
    # Workers that start together each make the queue's trigger. The loser must try again, and not exit.
    connection_errors = (
        *pgmq.Transport.connection_errors,
        errors.DuplicateObject,
        errors.UniqueViolation,
        errors.InternalError,
    )
