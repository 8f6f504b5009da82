/* Interprets the few straight-line PTX instructions that the smoke test's kernel uses,
 * so that the tests run the kernel as it is written. Any other instruction is refused. */

typedef struct { char name[32]; uint64_t value; } Register;
typedef struct { char op[32]; uint64_t *guard, *operand[4]; } Instruction;
typedef struct {
    char entry[64];
    Register registers[64];
    Instruction code[64];
    uint64_t *parameter[8];
    int parameter_bytes[8], register_count, instruction_count, parameter_count;
} Kernel;

/* Parameters, special registers and literals are registers too. */
static uint64_t *slot(Kernel *kernel, const char *name) {
    for (int i = 0; i < kernel->register_count; i++)
        if (!strcmp(kernel->registers[i].name, name)) return &kernel->registers[i].value;
    Register *added = &kernel->registers[kernel->register_count++];
    snprintf(added->name, sizeof added->name, "%s", name);
    added->value = strtoull(name, NULL, 0);
    return &added->value;
}

static Kernel *parse_ptx(const char *source) {
    Kernel *kernel = calloc(1, sizeof *kernel);
    char *copy = strdup(source), *lines, *words, name[32];
    int bits;
    for (char *line = strtok_r(copy, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        line += strspn(line, " ");
        sscanf(line, ".visible .entry %63[a-z_]", kernel->entry);
        if (sscanf(line, ".param .u%d %31[a-z_]", &bits, name) == 2) {
            kernel->parameter_bytes[kernel->parameter_count] = bits / 8;
            kernel->parameter[kernel->parameter_count++] = slot(kernel, name);
        }
        if (strchr("./", *line) || !strchr(line, ';')) continue;
        Instruction *next = &kernel->code[kernel->instruction_count++];
        char *word = strtok_r(line, " ,;[]", &words);
        if (*word == '@') {
            next->guard = slot(kernel, word + 1);
            word = strtok_r(NULL, " ,;[]", &words);
        }
        snprintf(next->op, sizeof next->op, "%s", word);
        for (int i = 0; i < 4 && (word = strtok_r(NULL, " ,;[]\r", &words)); i++) next->operand[i] = slot(kernel, word);
    }
    free(copy);
    return kernel;
}

/* Returns 0 for an instruction that it does not know. `flip` spoils every multiplication. */
static int run_thread(Kernel *kernel, uint32_t flip) {
    for (Instruction *at = kernel->code; at < kernel->code + kernel->instruction_count; at++) {
        uint64_t **o = at->operand;
#define IS(name) (!strncmp(at->op, name, strlen(name)))
        if (at->guard && !*at->guard) continue;
        if (IS("ld.param") || IS("cvta.to.global") || IS("mov.u32")) *o[0] = *o[1];
        else if (IS("mad.lo.u32")) *o[0] = (uint32_t)(*o[1] * *o[2] + *o[3]) ^ flip;
        else if (IS("mul.wide.u32")) *o[0] = *o[1] * *o[2];
        else if (IS("add.u64")) *o[0] = *o[1] + *o[2];
        else if (IS("ld.global.u32")) *o[0] = *(uint32_t *)*o[1];
        else if (IS("setp.ne.u32")) *o[0] = *o[1] != *o[2];
        else if (IS("red.global.add.u32")) *(uint32_t *)*o[0] += *o[1];
        else return IS("ret");
    }
    return 0;
}
