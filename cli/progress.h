/* A line that shows how far a long job is. It goes to standard error, and only to a terminal. */
#ifndef LW_CLI_PROGRESS_H
#define LW_CLI_PROGRESS_H

/* The fraction is from 0 to 1. */
void show_progress(const char *activity, double fraction);
void hide_progress(void);

#endif
