/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/common/command.h"
#include "cli/common/interrupt.h"
#include "cli/deploy/image.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"

#define EXIT_BAD_INPUT 2
/* Linux takes 2,048 bytes, of which the rest is for nsev's own parameters and an L1's windows. */
#define APPEND_LENGTH_MAX 1024

static OPTION(package_option, "package", "NAMES", "Debian packages to install, separated by commas",
              .repeatable = true);
static OPTION(deb_option, "deb", "PATH", "A package file to install, or a directory of them",
              .repeatable = true);
static OPTION(files_option, "files", "DIR", "Copy this directory over the image's root", .repeatable = true);
static OPTION(from_option, "from", "IMAGE", "Start from the Debian in this raw or .qcow2 disk image");
static OPTION(sources_option, "sources", "FILE",
              "Install from the mirrors or snapshot in this apt .sources file");
static OPTION(append_option, "append", "TEXT", "Add this to the kernel's command line");
static OPTION(console_option, "console", NULL,
              "Write the boot's messages to a serial port, which the host can read");
static OPTION(l1_option, "as-l1", NULL, "Make a provider's L1; give nsev's packages for hosts with --deb");
static OPTION(kit_option, "kit", "DIR",
              "Take the kernel, firmware and recipe from here, and not from nsev-tenant");

static Option *const build_options[] = {
    &package_option, &deb_option,     &files_option, &from_option, &sources_option,
    &append_option,  &console_option, &l1_option,    &kit_option,  NULL};

static int add_packages(StringList *command, Error *error) {
    _cleanup_(string_list_done) StringList names = {0};

    int r = option_get_list(&package_option, &names);
    FOREACH_STRING (name, &names) {
        if (!**name || !strchr(ALPHANUMERIC, **name) || !text_consists_of(*name, ALPHANUMERIC "+-.:=~/"))
            r = refuse(error, REFUSAL_INVALID,
                       "\"%.80s\" is not the name of a package; give a file with --deb", *name);
        string_list_add_option(command, "--package", "%s", *name);
    }
    return r;
}

static int add_paths(StringList *command, const Option *option, Error *error) {
    FOREACH_STRING (given, &option->values) {
        _cleanup_free_ char *path = realpath(*given, NULL);
        struct stat status;

        if (!path || access(path, R_OK) < 0 || stat(path, &status) < 0)
            return refuse(error, REFUSAL_INVALID, "cannot read %.200s for --%s: %s", *given, option->name,
                          strerror(errno));
        if (option == &deb_option ? !S_ISDIR(status.st_mode) && !streq_ptr(strrchr(path, '.'), ".deb")
                                  : S_ISDIR(status.st_mode) != (option == &files_option))
            return refuse(error, REFUSAL_INVALID,
                          "%.200s is not what --%s takes; see 'nsevctl image build --help'", *given,
                          option->name);
        string_list_add_option(command, short_text("--%s", option->name).text, "%s", path);
    }
    return 0;
}

static int read_options(StringList *command, Error *error) {
    const char *append = option_or(&append_option, "");

    int r = options_refuse_repeats(build_options, error);
    keep_first(&r, add_packages(command, error));
    for (Option *const *option = OPTION_LIST(&deb_option, &files_option, &from_option, &sources_option);
         *option; option++)
        keep_first(&r, add_paths(command, *option, error));
    if (!text_is_printable(append) || strlen(append) > APPEND_LENGTH_MAX)
        r = refuse(error, REFUSAL_INVALID, "--append takes one line of up to %d bytes", APPEND_LENGTH_MAX);
    if (l1_option.value && !deb_option.value && !from_option.value)
        r = refuse(error, REFUSAL_INVALID,
                   "an L1 needs nsev's packages; give the directory that './dev packages' made with --deb");
    if (l1_option.value)
        string_list_add(command, "--as-l1");
    return command->failed ? -ENOMEM : r;
}

/* Its progress goes to standard error. The terminal sends Ctrl-C to it too, and it cleans up before it ends.
 */
static int run_recipe(const StringList *command, Error *error) {
    _cleanup_free_ char **argv = calloc(command->count + 1, sizeof(char *));
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    if (!argv)
        return -ENOMEM;
    memcpy(argv, command->items, command->count * sizeof(char *));
    interrupt_catch();
    posix_spawn_file_actions_init(&actions);

    int r = -posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (r == 0)
        r = -posix_spawn(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (r == 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        r = -errno;
    if (r < 0)
        return fault(error, r, "cannot run %s", argv[0]);
    if (status == 0)
        return 0;
    error_add(error, "the build has failed, as it says above; an earlier image of this name is unchanged");
    return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_BAD_INPUT ? REFUSAL_INVALID : -EIO;
}

/* Afterwards `built` is the earlier image, if there was one. */
static int put_in_place(const Path *built, const Path *directory, Error *error) {
    _cleanup_close_ int fd = open(built->text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (syncfs(fd) < 0 || renameat2(AT_FDCWD, built->text, AT_FDCWD, directory->text,
                                    file_is_absent(directory->text) ? 0 : RENAME_EXCHANGE) < 0)
        return fault(error, -errno, "cannot put the image in %s", directory->text);
    return 0;
}

static int command_build(char **operands, json_t **ret, Error *error) {
    _cleanup_(string_list_done) StringList options = {0}, command = {0};
    _cleanup_(image_done) Image image = NO_IMAGE;
    const char *kit = option_or(&kit_option, NSEV_IMAGE_KIT_DIR);

    int r = read_options(&options, error);
    if (r != 0 || (r = image_lock(operands[0], &image, error)) != 0)
        return r;

    Path work = image.directory;
    TEXT_APPEND(work.text, ".unfinished");
    string_list_addf(&command, "%s/build", kit);
    string_list_add(&command, work.text);
    string_list_extend(&command, &options);
    if (command.failed)
        return -ENOMEM;
    if (file_is_absent(command.items[0]))
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "%.200s has no recipe for images; install the package nsev-tenant on your own computer",
                      kit);

    Path built = path_in(&work, "out");
    r = run_recipe(&command, error);
    if (r == 0)
        r = image_write_manifest(&built, l1_option.value, console_option.value, option_or(&append_option, ""),
                                 &image.manifest, error);
    if (r == 0)
        r = put_in_place(&built, &image.directory, error);
    keep_first(&r, store_remove(&built, error));
    rmdir(work.text);
    if (r != 0)
        return r;

    *ret = json_pack("{s:s, s:s}", "name", operands[0], "directory", image.directory.text);
    return json_object_update(*ret, image.manifest) < 0 ? -ENOMEM : 0;
}

static void print_image(json_t *result) {
    bool l1 = member_is_true(result, "l1");

    print_line(stdout, STYLE_GOOD, "The image is in %s", member_text(result, "directory"));
    printf("Root hash:   %s\n", member_text(result, "root_hash"));
    if (!l1)
        printf("Measurement: %s, with %d vCPUs\n", member_text(result, "measurement"), DEFAULT_VCPUS);
    printf("Next, run: nsevctl deploy %s --host USER@HOST%s\n", member_text(result, "name"),
           l1 ? " --as-l1" : "");
}

const Command image_commands[] = {
    {"image build", "NAME",
     "Build a Debian image for 'deploy'\n"
     "Its root is read-only and part of the measurement. The same packages and options give the same image.",
     build_options, command_build, print_image},
    {0},
};
