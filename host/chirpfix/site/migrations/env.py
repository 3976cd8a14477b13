"""Alembic's entry point. `Database.migrate` hands it a connection that is already in a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.config.attributes["first_revision"] = context.get_context().get_current_revision()
context.run_migrations()
