#include "pages.h"

#include <windows.h>

#include <errno.h>
#include <io.h>

static DWORD access_to(const Pages *pages) {
    return pages->is_writable ? PAGE_READWRITE : PAGE_READONLY;
}

bool map_file(Pages *pages, FILE *file) {
    HANDLE handle = (HANDLE)_get_osfhandle(_fileno(file));
    HANDLE mapping = CreateFileMappingA(handle, NULL, access_to(pages), 0, 0, NULL);
    DWORD access = pages->is_writable ? FILE_MAP_WRITE : FILE_MAP_READ;
    pages->start = mapping ? MapViewOfFile(mapping, access, 0, 0, pages->size) : NULL;
    if (mapping) {
        CloseHandle(mapping);
    }
    errno = ENOMEM;
    return pages->start != NULL;
}

void unmap_file(const Pages *pages) {
    UnmapViewOfFile(pages->start);
}

/* Pages that allow no access leave the working set. */
bool close_pages(const Pages *pages) {
    DWORD previous;
    return VirtualProtect(pages->start, pages->size, PAGE_NOACCESS, &previous);
}

bool open_pages(const Pages *pages, size_t offset, size_t count) {
    DWORD previous;
    return VirtualProtect(pages->start + offset, count, access_to(pages), &previous);
}

static FaultHandler *fault_handler;

static LONG WINAPI handle_exception(EXCEPTION_POINTERS *exception) {
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;
    bool is_lost = record->ExceptionCode == EXCEPTION_IN_PAGE_ERROR;
    bool is_handled = (is_lost || record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION) &&
                      fault_handler((const char *)record->ExceptionInformation[1], is_lost);
    return is_handled ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

void catch_faults(FaultHandler *handler) {
    fault_handler = handler;
    AddVectoredExceptionHandler(1, handle_exception);
}
