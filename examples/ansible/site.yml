# Runs a stack, adds its nodes and machines, and configures them. pulumi and proxk3s must be on PATH.
#
#   ansible-playbook examples/ansible/site.yml -e stack=dev
- name: Bring the stack up
  hosts: localhost
  gather_facts: false
  vars:
    project: "{{ playbook_dir }}/../.."
    stack: dev
  tasks:
    - name: Run pulumi up
      ansible.builtin.command:
        chdir: "{{ project }}"
        argv: [pulumi, up, --stack, "{{ stack }}", --yes, --skip-preview, --suppress-outputs, --color=never]
      register: up
      changed_when: up.stdout is search('\d+ (created|updated|replaced|deleted)')

    - name: Read its inventory
      ansible.builtin.command:
        chdir: "{{ project }}"
        argv: [proxk3s, inventory, --stack, "{{ stack }}", --list]
      register: listed
      changed_when: false

    - name: Add its hosts
      vars:
        inventory: "{{ listed.stdout | from_json }}"
        host: "{{ inventory._meta.hostvars[item] }}"
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: "{{ inventory | dict2items | selectattr('value.hosts', 'defined') | selectattr('value.hosts', 'contains', item) | map(attribute='key') | reject('eq', 'all') }}"
        ansible_host: "{{ host.ansible_host }}"
        ansible_port: "{{ host.ansible_port }}"
        ansible_user: "{{ host.ansible_user }}"
        ansible_ssh_private_key_file: "{{ host.ansible_ssh_private_key_file }}"
        ansible_ssh_common_args: "{{ host.ansible_ssh_common_args }}"
        ansible_host_key_checking: true
      loop: "{{ inventory.all.hosts }}"
      changed_when: false

- name: Configure its hosts
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Say at each login what the host is for
      ansible.builtin.copy:
        dest: /etc/motd
        content: "{{ inventory_hostname }} is in {{ group_names | join(', ') }}\n"
        mode: "0644"
