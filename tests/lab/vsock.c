/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * usage: vsock offer | fetch CID
 * Offers a line of standard input to the first caller, in the background once it listens. Or prints what
 * another machine offers.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define PORT 2000

int main(int argc, char **argv) {
    struct sockaddr_vm address = {.svm_family = AF_VSOCK, .svm_port = PORT, .svm_cid = VMADDR_CID_ANY};
    char line[256] = "";

    int fd = socket(AF_VSOCK, SOCK_STREAM, 0);
    if (fd < 0)
        err(1, "socket");

    if (argc == 2 && strcmp(argv[1], "offer") == 0) {
        if (!fgets(line, sizeof line, stdin) || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
            listen(fd, 1) < 0 || daemon(0, 0) < 0)
            err(1, "cannot offer");
        return dprintf(accept(fd, NULL, NULL), "%s", line) < 0;
    }
    if (argc != 3 || strcmp(argv[1], "fetch") != 0)
        errx(2, "usage: vsock offer | fetch CID");

    address.svm_cid = (unsigned)strtoul(argv[2], NULL, 10);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        recv(fd, line, sizeof line - 1, MSG_WAITALL) < 0)
        err(1, "cannot fetch");
    return fputs(line, stdout) < 0;
}
